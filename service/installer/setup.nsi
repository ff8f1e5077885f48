; The per-user installer. nsis.py compiles it, and defines FILES, SCRATCH, OUTPUT and the versions.
; PATH, the start-up entry and the agent are left to cudacanary's own code: NSIS would cut a PATH at 1024 characters.

Target amd64-unicode
!ifdef QUICK
  SetCompress off
!else
  SetCompressor /SOLID lzma
  SetCompressorDictSize 32
!endif

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh
!include WordFunc.nsh

!define ENTRY "Software\Microsoft\Windows\CurrentVersion\Uninstall\cudacanary"
!define STEPS "-m cudacanary.cli.setup_steps"
; The exit status of the `stop` step, and of this program, while a command is running.
!define IN_USE 3

Name cudacanary
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\cudacanary"
RequestExecutionLevel user
ManifestDPIAware true
AllowSkipFiles off
BrandingText "cudacanary ${VERSION}"

Var Installed ; the version that was installed to the end, if any
Var WelcomeText

!define MUI_ICON "${FILES}/cudacanary.ico"
!define MUI_UNICON "${FILES}/cudacanary.ico"
!define MUI_WELCOMEFINISHPAGE_BITMAP "${SCRATCH}/panel.bmp"
!define MUI_WELCOMEPAGE_TEXT $WelcomeText
!define MUI_FINISHPAGE_TEXT "$(Finished)"
!define MUI_FINISHPAGE_TEXT_LARGE
!define MUI_FINISHPAGE_RUN
!define MUI_FINISHPAGE_RUN_TEXT "$(OpenIt)"
!define MUI_FINISHPAGE_RUN_FUNCTION OpenPage
!define MUI_FINISHPAGE_NOREBOOTSUPPORT
!define MUI_UNCONFIRMPAGE_TEXT_TOP "$(WhatIsRemoved)"
!define MUI_PAGE_CUSTOMFUNCTION_PRE ChooseWelcome
!insertmacro MUI_PAGE_WELCOME
!define MUI_PAGE_CUSTOMFUNCTION_PRE SkipIfInstalled
!define MUI_PAGE_CUSTOMFUNCTION_LEAVE CheckFolder
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!include text.nsh

VIProductVersion "${FOUR_NUMBERS}"
VIAddVersionKey /LANG=0 ProductName cudacanary
VIAddVersionKey /LANG=0 FileDescription "cudacanary setup"
VIAddVersionKey /LANG=0 FileVersion "${VERSION}"
VIAddVersionKey /LANG=0 LegalCopyright "MIT licence"

; Leaves the step's exit status in $0, or "error" where Python cannot start.
!macro Step words
  nsExec::ExecToLog '"$INSTDIR\runtime\python.exe" ${STEPS} ${words}'
  Pop $0
!macroend

!macro RetryIfInUse label
  ${If} $0 == ${IN_USE}
    MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "$(StillInUse)" /SD IDCANCEL IDRETRY ${label}
    SetErrorLevel ${IN_USE}
    Quit
  ${EndIf}
!macroend

Function .onInit
  ${IfNot} ${AtLeastWin10}
    MessageBox MB_ICONSTOP "$(NeedsWindows10)" /SD IDOK
    Abort
  ${EndIf}
  System::Call 'kernel32::CreateMutex(p 0, i 0, t "cudacanary-setup") p .r0 ?e'
  Pop $0
  ${If} $0 = 183 ; ERROR_ALREADY_EXISTS
    MessageBox MB_ICONINFORMATION "$(AlreadyOpen)" /SD IDOK
    Abort
  ${EndIf}

  ReadRegStr $0 HKCU "${ENTRY}" InstallLocation
  ${If} $0 != ""
  ${AndIf} ${FileExists} "$0\uninstall.exe"
    StrCpy $INSTDIR $0
    ReadRegStr $Installed HKCU "${ENTRY}" DisplayVersion
  ${Else}
    Call UseOwnFolder
  ${EndIf}
FunctionEnd

; The chosen folder may hold other programs, with a bin or an uninstall.exe of their own.
Function UseOwnFolder
  ${GetFileName} $INSTDIR $0
  ${If} $0 != cudacanary
    StrCpy $INSTDIR "$INSTDIR\cudacanary"
  ${EndIf}
FunctionEnd

; An upgrade stays where PATH and the start-up entry lead.
Function SkipIfInstalled
  ${If} $Installed != ""
    Abort
  ${EndIf}
FunctionEnd

Function CheckFolder
  Call UseOwnFolder
  ; A semicolon would split the folder's entry in PATH.
  ${WordReplace} $INSTDIR ";" "" "+" $0
  ${If} $0 != $INSTDIR
    MessageBox MB_ICONEXCLAMATION "$(NoSemicolon)"
    Abort
  ${EndIf}
  ClearErrors
  CreateDirectory $INSTDIR
  GetTempFileName $0 $INSTDIR
  ${If} ${Errors}
    MessageBox MB_ICONEXCLAMATION "$(CannotWrite)"
    Abort
  ${EndIf}
  Delete $0
FunctionEnd

; Outside the profile, every user may write to a new folder, and so replace a program that runs at this user's login.
Function KeepOthersOut
  StrLen $0 "$PROFILE\"
  StrCpy $0 $INSTDIR $0
  ${If} $0 != "$PROFILE\"
    ExpandEnvStrings $0 "%USERDOMAIN%\%USERNAME%"
    nsExec::Exec '"$SYSDIR\icacls.exe" "$INSTDIR" /inheritance:r /grant:r "$0:(OI)(CI)F" *S-1-5-18:(OI)(CI)F *S-1-5-32-544:(OI)(CI)F'
    Pop $0
  ${EndIf}
FunctionEnd

Function OpenPage
  SetOutPath $PROFILE
  Exec '"$INSTDIR\runtime\pythonw.exe" -P ${STEPS} open'
FunctionEnd

Function ChooseWelcome
  ${If} $Installed == ""
    StrCpy $WelcomeText "$(Welcome)"
  ${Else}
    StrCpy $WelcomeText "$(WelcomeBack)"
  ${EndIf}
FunctionEnd

Section
  ; Only the old uninstaller knows the old files. _?= makes it run in place, so that it can be waited for.
  ${If} ${FileExists} "$INSTDIR\uninstall.exe"
    DetailPrint "$(RemovingOld)"
    SetDetailsPrint listonly
    again:
    ExecWait '"$INSTDIR\uninstall.exe" /S /UPGRADE _?=$INSTDIR' $0
    !insertmacro RetryIfInUse again
    SetDetailsPrint both
  ${EndIf}

  ; These come first, so that an install that stops half-way can be removed.
  SetOutPath $INSTDIR
  Call KeepOthersOut
  WriteUninstaller "$INSTDIR\uninstall.exe"
  WriteRegStr HKCU "${ENTRY}" DisplayName cudacanary
  WriteRegStr HKCU "${ENTRY}" DisplayIcon "$INSTDIR\cudacanary.ico"
  WriteRegStr HKCU "${ENTRY}" InstallLocation $INSTDIR
  WriteRegStr HKCU "${ENTRY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${ENTRY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${ENTRY}" EstimatedSize ${SIZE_KB}
  WriteRegDWORD HKCU "${ENTRY}" NoModify 1
  WriteRegDWORD HKCU "${ENTRY}" NoRepair 1

  SetDetailsPrint textonly
  File /r "${FILES}/*"
  SetDetailsPrint both
  CreateShortcut /NoWorkingDir "$SMPROGRAMS\cudacanary.lnk" "$INSTDIR\runtime\pythonw.exe" "${STEPS} open" \
    "$INSTDIR\cudacanary.ico" 0 SW_SHOWNORMAL "" "$(ShortcutHint)"

  DetailPrint "$(Starting)"
  ${If} $Installed == ""
    !insertmacro Step install
  ${Else}
    !insertmacro Step upgrade
  ${EndIf}
  ${If} $0 != 0
    SetDetailsView show
    MessageBox MB_ICONSTOP "$(DidNotStart)" /SD IDOK
    Abort
  ${EndIf}
  WriteRegStr HKCU "${ENTRY}" DisplayVersion "${VERSION}"
SectionEnd

; A step that fails stops nothing here: a damaged install has to be removable too.
Section Uninstall
  again:
  !insertmacro Step stop
  !insertmacro RetryIfInUse again

  ${GetParameters} $0
  ClearErrors
  ${GetOptions} $0 /UPGRADE $0
  ${If} ${Errors}
    !insertmacro Step uninstall
    ${If} $0 != 0
      DeleteRegValue HKCU "Software\Microsoft\Windows\CurrentVersion\Run" cudacanary
    ${EndIf}
    Delete "$SMPROGRAMS\cudacanary.lnk"
    Call un.RemoveFiles
    Delete "$INSTDIR\uninstall.exe"
    RMDir $INSTDIR
    DeleteRegKey HKCU "${ENTRY}"
  ${Else}
    Call un.RemoveFiles
  ${EndIf}
  SetErrorLevel 0
SectionEnd

Function un.RemoveFiles
  SetDetailsPrint textonly
  !include "${SCRATCH}/removals.nsh"
  SetDetailsPrint both
FunctionEnd
