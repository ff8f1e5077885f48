; The installer's own words. NSIS takes the language of Windows, and English where that is neither of these.
; The Chinese is model-translated.

!insertmacro MUI_LANGUAGE English
!insertmacro MUI_LANGUAGE SimpChinese

!macro Text name english chinese
  LangString ${name} ${LANG_ENGLISH} "${english}"
  LangString ${name} ${LANG_SIMPCHINESE} "${chinese}"
!macroend

!insertmacro Text Welcome \
  "cudacanary tells you when an upgrade has broken PyTorch, TensorFlow or another GPU package, and how to mend it.$\n$\nIt is installed for your account only, and needs no administrator. It brings its own Python, and leaves yours as it is.$\n$\nIt starts now and whenever you sign in. You can turn that off in its menu." \
  "升级弄坏了 PyTorch、TensorFlow 或其他 GPU 软件包时，cudacanary 会提醒你，并告诉你如何修复。$\n$\n它只为你的账户安装，不需要管理员权限。它自带 Python，不会改动你的 Python。$\n$\n它会立即启动，以后每次登录时也会启动。你可以在它的菜单中关闭此功能。"
!insertmacro Text WelcomeBack \
  "cudacanary is already installed. This replaces it with version ${VERSION}.$\n$\nYour settings and history are kept." \
  "cudacanary 已经安装。现在将把它替换为 ${VERSION} 版。$\n$\n你的设置和历史记录会保留。"
!insertmacro Text Finished \
  "cudacanary is running. Its canary is by the clock, perhaps behind the ^ arrow. Right-click it for the menu.$\n$\nTo use the cudacanary command, open a new Command Prompt or PowerShell window. Those that are open now do not know it yet." \
  "cudacanary 正在运行。它的金丝雀图标在时钟旁边，也可能藏在 ^ 箭头里。右键单击图标可打开菜单。$\n$\n要使用 cudacanary 命令，请新开一个命令提示符或 PowerShell 窗口。已经打开的窗口还找不到这个命令。"
!insertmacro Text OpenIt \
  "Open cudacanary, and see what it has found" \
  "打开 cudacanary，查看它找到了什么"
!insertmacro Text CannotWrite \
  "You have no right to write in that folder. Choose another." \
  "你没有写入该文件夹的权限。请选择其他文件夹。"
!insertmacro Text NoSemicolon \
  "Choose a folder without a semicolon in its path." \
  "请选择路径中不含分号的文件夹。"
!insertmacro Text WhatIsRemoved \
  "This removes cudacanary, and the files that it has kept for undoing upgrades. Your settings, your history and your Python environments stay." \
  "将删除 cudacanary，以及它为撤销升级而保留的文件。你的设置、历史记录和 Python 环境都会保留。"
!insertmacro Text ShortcutHint \
  "Tells you when an upgrade has broken your GPU Python packages" \
  "升级弄坏了 GPU Python 软件包时提醒你"
!insertmacro Text NeedsWindows10 \
  "cudacanary needs Windows 10 or later." \
  "cudacanary 需要 Windows 10 或更高版本。"
!insertmacro Text AlreadyOpen \
  "The cudacanary installer is already open." \
  "cudacanary 安装程序已经打开。"
!insertmacro Text StillInUse \
  "A cudacanary command is still running. Let it finish or cancel it, then try again." \
  "还有 cudacanary 命令正在运行。请等它结束或取消它，然后重试。"
!insertmacro Text RemovingOld \
  "Removing the installed version..." \
  "正在删除已安装的版本…"
!insertmacro Text Starting \
  "Starting cudacanary..." \
  "正在启动 cudacanary…"
!insertmacro Text DidNotStart \
  "cudacanary was copied, but could not be started. If an antivirus program has blocked it, allow it there and run this installer again." \
  "cudacanary 已复制完毕，但无法启动。如果它被杀毒软件拦截，请在杀毒软件中允许它，然后重新运行此安装程序。"
