//! A table of keys as a JSON Schema, in draft 7, which editors know best.

use serde_json::{Map, Value, json};

use super::FileKind;
use crate::shape::{Key, Shape, Status};

/// YAML gives `5` or `true` a type of its own, and Wavelock reads either as text where text is due.
const SCALARS: [&str; 4] = ["string", "number", "boolean", "null"];

impl FileKind {
    pub fn schema(&self) -> Value {
        let mut definitions = Map::new();
        let mut schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": self.title});
        extend(&mut schema, describe(self.shape, &mut definitions));
        schema["definitions"] = definitions.into();
        schema
    }
}

/// Any value may be left empty, and a flag or a number may stand in quotes.
fn describe(shape: Shape, definitions: &mut Map<String, Value>) -> Value {
    let number = |kind: &str, bound: &str| json!({"type": [kind, "string", "null"], bound: 0, "maximum": 1_000_000, "pattern": "^[ 0-9.eE+-]+$"});
    let mut inner = |shape: &Shape| describe(*shape, definitions);
    match shape {
        Shape::Any => json!({}),
        Shape::Text | Shape::Valid(..) | Shape::Duration => json!({"type": SCALARS}),
        Shape::Name => json!({"type": SCALARS, "pattern": r"^\s*([A-Za-z0-9_][A-Za-z0-9_.-]{0,99})?\s*$"}),
        Shape::Flag => {
            let words = ["true", "false", "yes", "no", "on", "off"].map(in_any_case).join("|");
            json!({"type": ["boolean", "string", "null"], "pattern": format!(r"^\s*({words})\s*$")})
        }
        Shape::Count => number("integer", "minimum"),
        Shape::Number => number("number", "minimum"),
        Shape::PositiveCount => number("integer", "exclusiveMinimum"),
        Shape::Positive => number("number", "exclusiveMinimum"),
        Shape::Choice(words) => {
            let unset = [json!(""), Value::Null];
            json!({"enum": words.iter().map(|word| json!(word)).chain(unset).collect::<Value>()})
        }
        Shape::List(item) => json!({"type": ["array", "null"], "items": inner(item)}),
        Shape::OneOrList(item) => json!({"anyOf": [inner(item), {"type": "array", "items": inner(item)}]}),
        Shape::OrMap(short, long) => json!({"anyOf": [inner(short), inner(long)]}),
        Shape::Named(value) | Shape::Map(value) => {
            json!({"type": ["object", "null"], "additionalProperties": inner(value)})
        }
        Shape::Keys(keys) => table(keys, definitions),
        Shape::Ref(name, shape) => {
            let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            if !definitions.contains_key(&name) {
                // Its place is taken first, since it may hold itself.
                definitions.insert(name.clone(), Value::Null);
                definitions[&name] = describe(shape(), definitions);
            }
            // Draft 7 ignores whatever stands beside a `$ref`.
            json!({"allOf": [{"$ref": format!("#/definitions/{name}")}]})
        }
    }
}

fn table(keys: &[Key], definitions: &mut Map<String, Value>) -> Value {
    let property = |key: &Key| {
        let mut schema = json!({"description": key.meaning()});
        extend(&mut schema, describe(key.shape, definitions));
        (key.name.to_string(), schema)
    };
    let properties: Map<_, _> = keys.iter().map(property).collect();
    let required: Vec<_> =
        keys.iter().filter(|key| key.status == Status::Required).map(|key| key.name).collect();
    let mut schema =
        json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

fn in_any_case(word: &str) -> String {
    word.chars().map(|letter| format!("[{letter}{}]", letter.to_ascii_uppercase())).collect()
}

fn extend(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}
