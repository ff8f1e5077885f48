"""Taking the user's name out of a bug report."""

from pathlib import PureWindowsPath

from cudacanary.presentation.page import redactor


def test_a_windows_home_folder_is_redacted_however_it_is_written():
    redact = redactor(PureWindowsPath(r"C:\Users\Li Ming"), "li")
    text = r"c:/users/li ming/env, C:\\Users\\Li Ming\\x, D:\li\lib, E:\Li Ming"
    assert redact(text) == r"~/env, ~\\x, D:\USER\lib, E:\USER"
