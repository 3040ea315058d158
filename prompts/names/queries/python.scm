(import_statement name: (dotted_name . (identifier) @name @module)) @import
(import_statement name: (aliased_import name: (_) @module alias: (_) @name)) @import
(import_from_statement module_name: (_) @module name: (dotted_name) @name @taken) @import
(import_from_statement module_name: (_) @module name: (aliased_import name: (_) @taken alias: (_) @name)) @import
(import_from_statement module_name: (_) @module (wildcard_import) @name) @import

(class_definition name: (_) @name body: (_) @body) @type
(class_definition superclasses: (argument_list [(identifier) (attribute) (subscript) (call)] @supertype))
(_ type_parameters: (type_parameter
  (type [(identifier) @name (constrained_type . (type (identifier) @name)) (splat_type (identifier) @name)]) @generic))
(type_alias_statement left: (type (identifier) @name) right: (_) @declared) @alias

; A metaclass, or a write by name, can add any member.
(class_definition superclasses: (argument_list (keyword_argument value: (_) @open (#not-match? @open "Meta$|^(True|False)$"))))
(function_definition name: (_) @open (#any-of? @open "__getattr__" "__getattribute__"))
(call function: (identifier) @open (#any-of? @open "setattr" "globals" "vars"))
(call function: (attribute attribute: (_) @open (#eq? @open "__setattr__")))
(assignment left: [(attribute attribute: (_) @open) (subscript value: (attribute attribute: (_) @open))] (#eq? @open "__dict__"))
(attribute object: (attribute attribute: (_) @open (#eq? @open "__dict__")))
; A mixin uses the members of whatever it is mixed with.
(class_definition name: (_) @open (#match? @open "Mix[Ii]n$"))

(function_definition name: (_) @name return_type: (_)? @declared body: (_) @body) @function
(parameters [(identifier) (list_splat_pattern) (dictionary_splat_pattern)] @name @parameter)
(lambda_parameters [(identifier) (list_splat_pattern) (dictionary_splat_pattern)] @name @parameter)
(typed_parameter . (_) @name type: (_) @declared) @parameter
(default_parameter name: (_) @name) @parameter
(typed_default_parameter name: (_) @name type: (_) @declared) @parameter

[(lambda) (list_comprehension) (set_comprehension) (dictionary_comprehension) (generator_expression)] @scope
(assignment left: [(identifier) (pattern_list) (tuple_pattern) (list_pattern)] @name type: (_)? @declared right: (_)? @initial) @value
(assignment left: (attribute object: (identifier) @_self attribute: (_) @name) type: (_)? @declared right: (_)? @initial
  (#any-of? @_self "self" "cls")) @field
([(pattern_list (attribute object: (identifier) @_self attribute: (_) @name))
  (tuple_pattern (attribute object: (identifier) @_self attribute: (_) @name))
  (as_pattern_target (attribute object: (identifier) @_self attribute: (_) @name))
  (for_statement left: (attribute object: (identifier) @_self attribute: (_) @name))] @field (#eq? @_self "self"))
(assignment left: (identifier) @_slots right: (_ (string (string_content) @name)) (#eq? @_slots "__slots__")) @field
(named_expression name: (_) @name value: (_) @initial) @value
(for_statement left: (_) @name right: (_) @each @value)
(for_in_clause left: (_) @name right: (_) @each) @parameter
(with_item value: (as_pattern . (_) @entered alias: (as_pattern_target (_) @name))) @value
(except_clause value: (as_pattern . (_) @declared alias: (as_pattern_target (_) @name)) @value)
(case_pattern (dotted_name . (identifier) @name .)) @value
(case_pattern [(as_pattern (identifier) @name) (splat_pattern (identifier) @name) (keyword_pattern (dotted_name) @name)]) @value
(call function: (identifier) @_test arguments: (argument_list . [(identifier) (attribute)] @name . [(identifier) (attribute)] @declared)
  (#eq? @_test "isinstance")) @narrowed
[(global_statement (identifier) @name) (nonlocal_statement (identifier) @name)] @value
