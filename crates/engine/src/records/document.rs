//! The form of all that is signed: a quotation, then one field a line, then the signature.

use std::fmt::Display;

use crate::text::one_line;

const BEGIN: &str = "-----BEGIN SSH SIGNATURE-----\n";
const END: &str = "-----END SSH SIGNATURE-----\n";

/// Every line starts with a mark of ours, so no text can pass for a field or a signature.
#[derive(Default)]
pub(super) struct Document {
    pub(super) quotation: Option<String>,
    fields: Vec<(String, String)>,
}

impl Document {
    pub(super) fn quoting(text: &str) -> Self {
        Self { quotation: Some(text.into()), fields: Vec::new() }
    }

    pub(super) fn add(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.fields.push((key.into(), one_line(&value.to_string())));
        self
    }

    pub(super) fn add_all(&mut self, key: &str, values: impl IntoIterator<Item: Display>) -> &mut Self {
        values.into_iter().fold(self, |document, value| document.add(key, value))
    }

    pub(super) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.fields.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Empty if there is no such field.
    pub(super) fn get<'a>(&'a self, key: &'a str) -> &'a str {
        self.all(key).next().unwrap_or_default()
    }

    pub(super) fn text(&self) -> String {
        let quoted = self.quotation.iter().flat_map(|text| text.split('\n'));
        let quoted = quoted.map(|line| if line.is_empty() { ">\n".into() } else { format!("> {line}\n") });
        let fields = self.fields.iter().map(|(key, value)| format!("- {key}: {value}\n"));
        quoted.chain(["\n".into()]).chain(fields).collect()
    }

    /// Accepts only what `text` writes.
    fn parse(text: &str) -> Option<Self> {
        let (mut quoted, mut fields) = (Vec::new(), Vec::new());
        for line in text.split('\n').filter(|line| !line.is_empty()) {
            if let Some(rest) = line.strip_prefix('>') {
                quoted.push(rest.strip_prefix(' ').unwrap_or(rest));
            } else {
                let (key, value) = line.strip_prefix("- ")?.split_once(": ")?;
                fields.push((key.into(), value.into()));
            }
        }
        let document = Self { quotation: (!quoted.is_empty()).then(|| quoted.join("\n")), fields };
        (document.text() == text).then_some(document)
    }
}

pub(super) struct Signed {
    pub(super) document: Document,
    pub(super) signature: String,
}

impl Signed {
    /// The signed documents that `text` consists of, if it holds nothing else.
    pub(super) fn parse_all(mut text: &str) -> Option<Vec<Self>> {
        let mut all = Vec::new();
        while !text.is_empty() {
            let (body, rest) = text.split_at(text.find(&format!("\n{BEGIN}"))? + 1);
            let (signature, rest) = rest.split_at(rest.find(END)? + END.len());
            all.push(Self { document: Document::parse(body)?, signature: signature.into() });
            text = rest;
        }
        Some(all)
    }

    pub(super) fn text(&self) -> String {
        self.document.text() + &self.signature
    }
}

/// The armour around a signature's base64.
pub(super) fn armoured(base64: &str) -> String {
    let lines = base64.as_bytes().chunks(70).map(|line| String::from_utf8_lossy(line) + "\n");
    format!("{BEGIN}{}{END}", lines.collect::<String>())
}
