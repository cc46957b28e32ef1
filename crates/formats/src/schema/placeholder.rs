//! Makes up a value for a schema, for runs without a model.

use serde_json::{Map, Value, json};

use super::{compile, sample_text};

const TRIES: u64 = 64;
/// Bounds on the work of one try, since a schema may require itself or a billion items.
const MAX_DEPTH: usize = 24;
const MAX_PARTS: usize = 20_000;

type Keywords = Map<String, Value>;

/// A small value that fits the schema, always the same one. If none is found, the nearest miss.
pub fn placeholder(schema: &str) -> Value {
    let Ok((root, validator)) = compile(schema) else { return json!({}) };
    let mut parts = 0;
    let attempt = |seed, spent: &mut usize| {
        let dice = (seed > 0).then(|| fastrand::Rng::with_seed(seed));
        let mut maker = Maker { root: &root, dice, parts: 0 };
        let value = maker.value(&root, 0, 0);
        *spent += maker.parts;
        value
    };
    let mut tries = (0..TRIES).map_while(|seed| (parts < 4 * MAX_PARTS).then(|| attempt(seed, &mut parts)));
    tries.find(|value| validator.is_valid(value)).unwrap_or_else(|| attempt(0, &mut 0))
}

struct Maker<'a> {
    root: &'a Value,
    /// The first try takes the first of every choice; later ones choose at random.
    dice: Option<fastrand::Rng>,
    parts: usize,
}

impl Maker<'_> {
    fn choose(&mut self, count: usize) -> usize {
        self.dice.as_mut().map_or(0, |dice| dice.usize(..count.max(1)))
    }

    fn is_spent(&mut self, depth: usize) -> bool {
        self.parts += 1;
        depth > MAX_DEPTH || self.parts > MAX_PARTS
    }

    /// Values for different `nth` differ where the schema lets them.
    fn value(&mut self, schema: &Value, nth: usize, depth: usize) -> Value {
        let mut keywords = Keywords::new();
        self.flatten(schema, &mut keywords, depth);
        let schema = Value::Object(keywords);
        if let Some(constant) = schema.get("const") {
            return constant.clone();
        }
        if let options @ [_, ..] = list(&schema["enum"]) {
            return options[(nth + self.choose(options.len())) % options.len()].clone();
        }
        match self.kind(&schema, depth) {
            _ if self.is_spent(depth) => Value::Null,
            "object" => self.object(&schema, nth, depth),
            "array" => self.array(&schema, nth, depth),
            "string" => sample_text::fitting(&schema, nth).into(),
            "boolean" => (nth + self.choose(2)).is_multiple_of(2).into(),
            "null" => Value::Null,
            kind => number(&schema, kind == "integer", nth + self.choose(3)),
        }
    }

    /// Gathers the keywords of `schema` and of the schemas that it refers to or combines.
    fn flatten(&mut self, schema: &Value, into: &mut Keywords, depth: usize) {
        let Some(keywords) = schema.as_object().filter(|_| !self.is_spent(depth)) else { return };
        keywords.iter().for_each(|(keyword, value)| merge(into, keyword, value));
        let referred =
            schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        let mut parts: Vec<_> = referred.into_iter().chain(list(&schema["allOf"])).collect();
        for options in [list(&schema["anyOf"]), list(&schema["oneOf"])] {
            parts.extend(options.get(self.choose(options.len())));
        }
        if keywords.contains_key("if") {
            let ways: [&[&str]; 4] = [&[], &["then"], &["if", "then"], &["else"]];
            parts.extend(ways[self.choose(ways.len())].iter().map(|keyword| &schema[keyword]));
        }
        parts.into_iter().for_each(|part| self.flatten(part, into, depth + 1));
    }

    fn kind<'s>(&mut self, schema: &'s Value, depth: usize) -> &'s str {
        let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
        let options = list(&schema["type"]);
        match options.get(self.choose(options.len())).unwrap_or(&schema["type"]).as_str() {
            Some(kind) => kind,
            None if has(&["properties", "required", "minProperties"]) => "object",
            None if has(&["items", "prefixItems", "minItems", "contains"]) => "array",
            None if has(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]) => "number",
            None if depth == 0 && !has(&["pattern", "format", "minLength"]) => "object",
            None => "string",
        }
    }

    fn object(&mut self, schema: &Value, nth: usize, depth: usize) -> Value {
        let mut names: Vec<String> =
            list(&schema["required"]).iter().filter_map(Value::as_str).map(Into::into).collect();
        for name in names.clone() {
            let implied = [&schema["dependentRequired"][&name], &schema["dependencies"][&name]].map(list);
            names.extend(implied.into_iter().flatten().filter_map(Value::as_str).map(String::from));
        }
        let optional = schema["properties"].as_object().into_iter().flat_map(Keywords::keys).cloned();
        let mut spare = optional.chain((1..).map(|number| format!("key{number}")));
        // Objects with nothing in them cannot differ.
        let wanted = count(&schema["minProperties"]).max(nth.min(1));
        let (mut names, mut object) = (names.into_iter(), Keywords::new());
        while let Some(name) = names.next().or_else(|| spare.next().filter(|_| object.len() < wanted)) {
            let property = schema["properties"].get(&name).unwrap_or(&schema["additionalProperties"]);
            object.insert(name, self.value(property, nth, depth + 1));
        }
        object.into()
    }

    fn array(&mut self, schema: &Value, nth: usize, depth: usize) -> Value {
        let leading = list(schema.get("prefixItems").unwrap_or(&schema["items"]));
        let contains = schema.get("contains");
        let matching = contains.map_or(0, |_| count(&schema["minContains"]).max(1));
        let is_unique = schema["uniqueItems"] == true;
        let item = |index: usize| {
            let own = leading.get(index).unwrap_or(&schema["items"]);
            let item = json!({ "allOf": [own, contains.filter(|_| index < matching)] });
            self.value(&item, nth + if is_unique { index } else { 0 }, depth + 1)
        };
        (0..count(&schema["minItems"]).max(matching)).map(item).collect()
    }
}

/// Adds a keyword, keeping the stricter of two where they meet.
fn merge(into: &mut Keywords, keyword: &str, new: &Value) {
    let Some(old) = into.get_mut(keyword) else {
        into.insert(keyword.into(), new.clone());
        return;
    };
    let is_lower_bound = keyword.starts_with("min") || keyword == "exclusiveMinimum";
    match (keyword, old, new) {
        ("required", Value::Array(old), Value::Array(new)) => old.extend_from_slice(new),
        ("enum" | "type", Value::Array(old), Value::Array(new)) => old.retain(|option| new.contains(option)),
        ("type", Value::String(old), _) if old != "number" => {}
        ("properties", Value::Object(old), Value::Object(new)) => {
            for (name, schema) in new {
                let both = json!({ "allOf": [old.get(name), schema] });
                old.insert(name.clone(), both);
            }
        }
        ("items", old @ Value::Object(_), _) => *old = json!({ "allOf": [old, new] }),
        (_, Value::Number(old), Value::Number(new)) if (old.as_f64() > new.as_f64()) == is_lower_bound => {}
        (_, old, _) => *old = new.clone(),
    }
}

fn number(schema: &Value, is_integer: bool, nth: usize) -> Value {
    let bound = |keyword: &str| schema[keyword].as_f64();
    let low =
        bound("minimum").unwrap_or(f64::MIN).max(bound("exclusiveMinimum").map_or(f64::MIN, f64::next_up));
    let high =
        bound("maximum").unwrap_or(f64::MAX).min(bound("exclusiveMaximum").map_or(f64::MAX, f64::next_down));
    let step = bound("multipleOf").unwrap_or(1.0);
    let (first, last) = ((low / step).ceil(), (high / step).floor());
    // Upwards from the value nearest zero, and downwards once the upper bound is reached.
    let upwards = 0_f64.min(last).max(first) + nth as f64;
    let multiple = if upwards <= last { upwards } else { (last - nth as f64).max(first) };
    let number = match first <= last || is_integer {
        true => multiple * step,
        false => low + (high - low) / (nth + 2) as f64,
    };
    if number.fract() == 0.0 && number.abs() < 9e15 { json!(number as i64) } else { json!(number) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn count(value: &Value) -> usize {
    value.as_u64().map_or(0, |count| count.min(MAX_PARTS as u64) as usize)
}
