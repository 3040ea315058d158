"""Members in TypeScript, JavaScript, Go and C#."""

import pytest
from support.projects import write_files

SHAPES_TS = """\
export interface Point { x: number; y?: number }
export class Shape {
  constructor(readonly origin: Point, private hidden: string) {}
  async corners(): Promise<Point[]> { return []; }
}
"""
SHAPES_GO = """\
package shapes

type Point struct{ X, Y int }

type Shape struct {
	Point
	hidden string
}

func New() (*Shape, error)       { return nil, nil }
func (s *Shape) Corners() []Point { return nil }
"""
SHAPES_CS = """\
public class Point { public int X { get; set; } public int Y; }
public class Shape : Point { public Point[] Corners() { return null; } }
"""
FILES = {
    "web/shapes.ts": SHAPES_TS,
    "go.mod": "module example.com/app\n",
    "shapes/shapes.go": SHAPES_GO,
    "Shapes.cs": SHAPES_CS,
}
TS = 'import { Shape } from "./shapes.js";\n\nasync function f(shape: Shape) {\n  %s\n}\n'
GO = 'package main\n\nimport "example.com/app/shapes"\n\nfunc f() {\n\t%s\n}\n'
CS = "class App {\n  void F(Shape shape) {\n    %s\n  }\n}\n"
UNIVERSAL = {
    "toString",
    "valueOf",
    "constructor",
    "hasOwnProperty",
    "toLocaleString",
    "isPrototypeOf",
}


@pytest.mark.parametrize(
    ("name", "document", "members", "is_closed"),
    [
        ("web/a.ts", TS % "return shape.origin.‸", {"x", "y"}, True),
        ("web/a.ts", TS % "for (const it of await shape.corners()) f(it.‸)", {"x", "y"}, True),
        ("web/a.ts", TS % "const { origin } = shape;\n  return origin?.‸", {"x", "y"}, True),
        (
            "web/a.js",
            'import { Shape } from "./shapes";\nf(new Shape().origin.‸)',
            {"x", "y"},
            True,
        ),
        ("main.go", GO % "shapes.‸", {"Point", "Shape", "New"}, True),
        ("main.go", GO % "var s shapes.Shape\n\ts.‸", {"Point", "X", "Y", "Corners"}, True),
        (
            "main.go",
            GO % "s, _ := shapes.New()\n\tfor _, p := range s.Corners() {\n\t\tp.‸\n\t}",
            {"X", "Y"},
            True,
        ),
        # An extension method may add to any type.
        ("App.cs", CS % "shape.‸", {"X", "Y", "Corners"}, False),
        ("App.cs", CS % "foreach (var it in shape.Corners()) { F(it.‸); }", {"X", "Y"}, False),
    ],
)
def test_declared_types_lead_to_members(at, name, document, members, is_closed):
    cursor = at(name, document, FILES)
    assert (cursor.expected - UNIVERSAL, cursor.is_closed) == (members, is_closed)


def test_a_go_literal_favours_the_fields_that_it_lacks(at):
    assert at("main.go", GO % "p := shapes.Point{X: 1, ‸}", FILES).expected == {"Y:"}


def test_an_object_favours_the_properties_of_its_parameter(at):
    assert at("web/a.ts", TS % "new Shape({ x: 1, ‸ })", FILES).expected == {"y"}


def test_a_new_go_file_is_in_its_siblings_package(at):
    assert at("shapes/circle.go", "package ‸", FILES).result("main").text == "shapes"


def test_types_that_lead_to_each_other_end_in_no_answer(at):
    document = "type A = B;\ntype B = A;\nclass C extends C {}\nlet a: A, c: C;\nf(a.‸, c)\n"
    assert at("a.ts", document).result("anything").text == "anything"


@pytest.mark.parametrize(
    "exported", ["{ port: 1 }", "settings(1)", "{ port: 1 } as Options", "new Map()"]
)
def test_a_default_export_of_any_expression_forbids_no_member(at, exported):
    files = {"config.ts": f"export const other = 1;\nexport default {exported};\n"}
    document = 'import config from "./config";\n\nconst x = ‸\n'
    assert at("a.ts", document, files).result("config.size;").text == "config.size;"


@pytest.mark.parametrize("receiver", ["Box[T]", "*Box[T]"])
def test_a_go_receivers_type_parameter_exists(at, tmp_path, monkeypatch, receiver):
    standard = {"src/builtin/builtin.go": "package builtin\ntype error interface{}\n"}
    monkeypatch.setenv("GOROOT", str(write_files(tmp_path / "go", standard)))
    document = f"package a\n\ntype Box[T any] struct{{}}\n\nfunc (b {receiver}) f() {{\n\t‸\n}}\n"
    cursor = at("a.go", document, {"go.mod": "module a\n"})
    assert cursor.result("var g func(T)").text == "var g func(T)"
    assert cursor.result("var g func(U)").text != "var g func(U)"


def test_a_java_modules_directives_name_no_variable(at):
    written = "requires jdk.compiler;"
    assert at("module-info.java", "module a {\n    ‸\n}\n").result(written).text == written


def test_a_namespace_does_not_hide_the_type_of_its_name(at):
    items = (
        "export type Item = Item.Call | { role: string };\n"
        "export namespace Item { export interface Call { tool: string } }\n"
    )
    document = 'import { Item } from "./items";\n\nfunction f(item: Item) {\n  item.‸\n}\n'
    assert at("a.ts", document, {"items.ts": items}).expected - UNIVERSAL == {"role", "tool"}


def test_a_subclass_of_promise_is_awaited_like_one(at):
    document = (
        "class Later<T> extends Promise<T> { cancel() {} }\n"
        "async function f(later: Later<{ id: string }>) {\n  const it = await later;\n  it.‸\n}\n"
    )
    assert at("a.ts", document).expected - UNIVERSAL == {"id"}
