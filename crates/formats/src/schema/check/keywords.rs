//! The faults that JSON Schema itself lets pass: it ignores a keyword that it does not know.

use std::collections::HashSet;

use serde_json::Value;

/// The validator follows references on the stack.
pub(super) const MAX_REFERENCES: usize = 1000;

const HOLD_NAMED_SCHEMAS: &str = "properties patternProperties dependentSchemas $defs definitions";
const HOLD_SCHEMAS: &str = "items prefixItems contains additionalProperties additionalItems propertyNames \
    unevaluatedProperties unevaluatedItems allOf anyOf oneOf not if then else";
const OTHERS: &str = "type required enum const pattern format minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf minLength maxLength minItems maxItems uniqueItems minProperties maxProperties dependentRequired $ref";

#[derive(Default)]
pub(super) struct Survey<'a> {
    /// Where a keyword stands in another letter case or with spaces, as a JSON pointer, and what was meant.
    pub slips: Vec<(String, &'static str)>,
    pub references: HashSet<&'a str>,
}

impl<'a> Survey<'a> {
    pub(super) fn visit(&mut self, schema: &'a Value, pointer: &str) {
        let below =
            |pointer: &str, key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        for (index, item) in schema.as_array().into_iter().flatten().enumerate() {
            self.visit(item, &format!("{pointer}/{index}"));
        }
        self.references.extend(schema["$ref"].as_str());
        for (key, value) in schema.as_object().into_iter().flatten() {
            let among =
                |words: &'static str| words.split(' ').find(|word| word.eq_ignore_ascii_case(key.trim()));
            let (named, plain) = (among(HOLD_NAMED_SCHEMAS), among(HOLD_SCHEMAS));
            let Some(meant) = named.or(plain).or_else(|| among(OTHERS)) else { continue };
            let pointer = below(pointer, key);
            if meant != key {
                self.slips.push((pointer, meant));
            } else if plain.is_some() {
                self.visit(value, &pointer);
            } else if named.is_some() {
                let schemas = value.as_object().into_iter().flatten();
                schemas.for_each(|(name, schema)| self.visit(schema, &below(&pointer, name)));
            }
        }
    }
}
