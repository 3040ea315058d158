"""What the bridge knows of the editor's project."""

from support.projects import repository, write_files
from support.waiting import eventually

BILLING = "def parse_invoice(blob, strict=False):\n    return blob\n"


def prompt_at_end(client, uri, text):
    client.suggestion(uri, text.count("\n"), len(text.rpartition("\n")[2]))
    return client.status()["last_request"].get("prompt", "")


def test_a_closed_file_of_a_workspace_folder_informs_and_a_save_shows(bridge, tmp_path):
    root = write_files(tmp_path / "project", {"billing.py": BILLING})
    client, uri, text = bridge(), (root / "app.py").as_uri(), "x = parse_invoice("
    added = {"added": [{"uri": root.as_uri(), "name": "project"}], "removed": []}
    client.notify("workspace/didChangeWorkspaceFolders", {"event": added})
    client.open(uri, text)
    assert eventually(lambda: "strict=False" in prompt_at_end(client, uri, text))
    write_files(root, {"billing.py": BILLING.replace("strict", "lenient")})
    client.notify("textDocument/didSave", {"textDocument": {"uri": uri}})
    assert eventually(lambda: "lenient=False" in prompt_at_end(client, uri, text))


def test_files_of_another_project_stay_out(bridge, tmp_path):
    old, new = (repository(tmp_path / name, {}) for name in ("old", "new"))
    client, uri = bridge(), (new / "main.go").as_uri()
    client.open((old / "billing.py").as_uri(), BILLING)
    client.open((new / "tax.go").as_uri(), "func Rate() int { return 1 }\n", "go")
    client.open(uri, "x := ", "go")
    prompt = prompt_at_end(client, uri, "x := ")
    assert "func Rate" in prompt and "parse_invoice" not in prompt


def test_earlier_cells_of_a_notebook_are_code_and_later_ones_are_not_seen(bridge):
    client, cell = bridge(), "vscode-notebook-cell:/project/a.ipynb#W{}s".format
    for number, text in enumerate(["import numpy", "# Notes", "a = 1", "b = ", "later = 2"]):
        client.open(cell(number), text, "markdown" if text == "# Notes" else "python")
    assert prompt_at_end(client, cell(3), "b = ").endswith("\nimport numpy\n\na = 1\n\nb = ")


def test_an_unsure_suggestion_comes_only_when_it_is_asked_for(bridge):
    client, uri = bridge(logprob=-1.0), "file:///project/a.py"
    client.open(uri, "for name in names:\n    ")
    assert client.suggestion(uri, 1, 4, invoked=False) == ""
    assert "below the floor" in client.status()["last_request"]["empty_reason"]
    assert client.suggestion(uri, 1, 4).startswith("print(name)")
