"""Lays out a user's project for pytest to run in."""


def project(kit, files):
    folder = kit.folder()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder
