(package_clause (_) @package)
(import_spec name: (_)? @name path: (_) @module) @import

(type_spec name: (_) @name type: [(struct_type) (interface_type)] @body) @type
(type_spec name: (_) @name type: [
  (type_identifier) (qualified_type) (generic_type) (slice_type) (array_type) (map_type) (function_type)
  (pointer_type) (channel_type)
] @supertype) @type
(type_alias name: (_) @name type: (_) @declared) @alias
(type_parameter_declaration name: (identifier) @name type: (_) @declared) @generic
(type_spec type: (struct_type (field_declaration_list [
  (field_declaration name: (field_identifier) @name type: (_) @declared)
  (field_declaration !name type: [
    (type_identifier) @name
    (qualified_type name: (_) @name)
    (generic_type type: [(type_identifier) @name (qualified_type name: (_) @name)])
  ] @declared @supertype)
] @value)))
(type_spec type: (interface_type (type_elem (_) @supertype)))
(type_spec type: (interface_type (method_elem name: (_) @name result: (_)? @declared) @function))

(function_declaration name: (_) @name result: (_)? @declared body: (_)? @body) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner))
  name: (_) @name result: (_)? @declared body: (_)? @body) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: [
  (generic_type (type_arguments (type_elem (type_identifier) @name @generic)))
  (pointer_type (generic_type (type_arguments (type_elem (type_identifier) @name @generic))))
])))
(parameter_declaration name: (identifier) @name type: (_) @declared) @parameter
(variadic_parameter_declaration name: (_) @name) @parameter

[
  (block) (func_literal) (function_type) (if_statement) (for_statement) (expression_switch_statement)
  (type_switch_statement) (default_case) (type_case) (expression_case) (communication_case)
] @scope
(var_spec name: (identifier) @name type: (_)? @declared value: (expression_list . (_) .)? @initial) @value
(const_spec name: (identifier) @name type: (_)? @declared) @value
(short_var_declaration left: (_) @name right: (_) @initial) @value
(range_clause left: (_) @name right: (_) @entries) @value
(receive_statement left: (_) @name) @value
(type_switch_statement alias: (_) @name @value)
