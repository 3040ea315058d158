(import_statement (import_clause (identifier) @name) source: (_) @module) @default_import
(import_statement (import_clause (namespace_import (_) @name)) source: (_) @module) @import
(import_statement (import_clause (named_imports [
  (import_specifier name: (_) @name @taken !alias)
  (import_specifier name: (_) @taken alias: (_) @name)
])) source: (_) @module) @import
(import_require_clause (identifier) @name source: (_) @module) @import
(export_statement "*" @name source: (_) @module) @import
(export_statement (namespace_export (_) @name) source: (_) @module) @import
(export_statement (export_clause [
  (export_specifier name: (_) @name @taken !alias)
  (export_specifier name: (_) @taken alias: (_) @name)
]) source: (_) @module) @import
(export_statement (export_clause (export_specifier name: (_) @declared alias: (_) @name)) !source) @synonym
(export_statement "default" @name [
  value: (identifier) @declared
  declaration: (_ name: (_) @declared)
]) @synonym
(export_statement "default" @name value: (_) @initial (#not-match? @initial "^[\\w$]+$")) @value
(export_statement "=" @open)
(export_statement "=" @name (identifier) @declared) @synonym
(assignment_expression left: (member_expression object: (identifier) @open (#any-of? @open "module" "exports")))

[
  (class_declaration name: (_) @name body: (_) @body)
  (abstract_class_declaration name: (_) @name body: (_) @body)
  (class name: (_)? @name body: (_) @body)
  (interface_declaration name: (_) @name body: (_) @body)
  (enum_declaration name: (_) @name body: (_) @body)
  (internal_module name: (_) @name body: (_) @body)
] @type
(extends_clause) @supertype
(implements_clause (_) @supertype)
(extends_type_clause type: (_) @supertype)
(type_alias_declaration name: (_) @name value: (_) @declared) @alias
(type_parameter name: (_) @name constraint: (constraint (_) @declared)?) @generic
(interface_body [(index_signature) (call_signature) (construct_signature)] @open)
(class_body (index_signature) @open)

[
  (function_declaration name: (_) @name return_type: (_)? @declared body: (_) @body)
  (generator_function_declaration name: (_) @name return_type: (_)? @declared body: (_) @body)
  (function_signature name: (_) @name return_type: (_)? @declared)
] @function
(class_body [
  (method_definition name: (_) @name return_type: (_)? @declared body: (_) @body)
  (method_signature name: (_) @name return_type: (_)? @declared)
  (abstract_method_signature name: (_) @name return_type: (_)? @declared)
] @function)
(interface_body (method_signature name: (_) @name return_type: (_)? @declared) @function)
(variable_declarator name: (identifier) @name !type value: (arrow_function return_type: (_)? @declared body: (_) @body)) @function
[
  (required_parameter pattern: (_) @name type: (_)? @declared)
  (optional_parameter pattern: (_) @name type: (_)? @declared)
] @parameter
(arrow_function parameter: (_) @name @parameter)
(catch_clause parameter: (_) @name @parameter)
(call_expression function: (member_expression object: (_) @each property: (_) @_method)
  arguments: (arguments . (arrow_function [
    parameter: (_) @name @likely
    parameters: (formal_parameters . (required_parameter pattern: (_) @name !type) @likely)
  ]))
  (#any-of? @_method "map" "flatMap" "filter" "forEach" "find" "findIndex" "findLast" "some" "every" "sort" "then"))

[
  (arrow_function) (function_expression) (generator_function) (function_type) (constructor_type) (object_type)
  (call_signature) (construct_signature) (for_statement) (for_in_statement) (catch_clause) (class_static_block)
] @scope
[
  (statement_block (statement_block) @scope)
  (if_statement (statement_block) @scope)
  (else_clause (statement_block) @scope)
  (while_statement (statement_block) @scope)
  (do_statement (statement_block) @scope)
  (try_statement (statement_block) @scope)
  (switch_case (statement_block) @scope)
  (object (method_definition) @scope)
]
[(switch_body) (finally_clause)] @scope
(object (method_definition)) @stranger
(variable_declarator name: (_) @name type: (_)? @declared value: (_)? @initial) @value
(for_in_statement left: (_) @name operator: "of" right: (_) @each @value)
(for_in_statement left: (_) @name @value operator: "in")
(public_field_definition name: (_) @name type: (_)? @declared value: (_)? @initial) @value
(interface_body (property_signature name: (_) @name type: (_)? @declared) @value)
(enum_body [name: (_) @name @value (enum_assignment name: (_) @name) @value])
(required_parameter [(accessibility_modifier) "readonly"] pattern: (_) @name type: (_)? @declared) @field
(optional_parameter [(accessibility_modifier) "readonly"] pattern: (_) @name type: (_)? @declared) @field
(assignment_expression left: (member_expression object: (this) property: (_) @name) right: (_) @initial) @field
(binary_expression left: [(identifier) (member_expression)] @name operator: "instanceof" right: (_) @declared) @narrowed
