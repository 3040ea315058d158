"""Small projects on disk."""

import subprocess


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)
    return done.stdout.decode()


def repository(root, files):
    root.mkdir(parents=True, exist_ok=True)
    git(root, "init", "-q", "-b", "main")
    return write_files(root, files)


def commit(root, files=()):
    write_files(root, dict(files))
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "Change")
