//! Rust's tests live in the files that they test, so they are restored item by item.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const MAX_MODULE_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Inline<'a> {
    source: &'a str,
    /// Each `#[test]` or `#[cfg(test)]` item, with the inline module that it is in.
    items: Vec<(String, Range<usize>)>,
    /// Where each inline module closes.
    ends: Vec<(String, usize)>,
}

impl<'a> Inline<'a> {
    pub(super) fn find(source: &'a str) -> Self {
        let mut inline = Self { source, ..Self::default() };
        inline.scan(source.parse().unwrap_or_default(), "", 0);
        inline
    }

    pub(super) fn tests(&self) -> Vec<&'a str> {
        self.items.iter().map(|(_, range)| &self.source[range.clone()]).collect()
    }

    /// This file with the tests of `base` in place of its own.
    pub(super) fn with_tests_of(&self, base: &Self) -> String {
        let mut edits: Vec<_> = self.items.iter().map(|(_, range)| (range.clone(), String::new())).collect();
        for (module, range) in &base.items {
            let end =
                self.ends.iter().find(|(name, _)| name == module).map_or(self.source.len(), |end| end.1);
            edits.push((end..end, format!("\n{}\n", &base.source[range.clone()])));
        }
        edits.sort_by_key(|(range, _)| range.start);
        let mut source = self.source.to_string();
        edits.into_iter().rev().for_each(|(range, text)| source.replace_range(range, &text));
        source
    }

    fn scan(&mut self, tokens: TokenStream, module: &str, depth: usize) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let item;
            (item, rest) = rest.split_at(item_length(rest));
            if item.windows(2).any(|pair| is_mark(&pair[0], '#') && is_test_attribute(&pair[1])) {
                let range = item[0].span().byte_range().start..item[item.len() - 1].span().byte_range().end;
                self.items.push((module.into(), range));
            } else if let [.., TokenTree::Ident(keyword), TokenTree::Ident(name), TokenTree::Group(body)] =
                item
                && keyword == "mod"
                && depth < MAX_MODULE_DEPTH
            {
                let module = format!("{module}::{name}");
                self.scan(body.stream(), &module, depth + 1);
                self.ends.push((module, body.span_close().byte_range().start));
            }
        }
    }
}

fn item_length(tokens: &[TokenTree]) -> usize {
    // An inner attribute belongs to the module, not to the item after it.
    if tokens.len() >= 3 && is_mark(&tokens[0], '#') && is_mark(&tokens[1], '!') {
        return 3;
    }
    let is_block =
        |token: &_| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
    match tokens.iter().position(|token| is_mark(token, ';') || is_block(token)) {
        Some(last) if tokens.get(last + 1).is_some_and(|next| is_mark(next, ';')) => last + 2,
        Some(last) => last + 1,
        None => tokens.len(),
    }
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn is_test_attribute(token: &TokenTree) -> bool {
    let TokenTree::Group(group) = token else { return false };
    let text = group.span().source_text().unwrap_or_default().replace(char::is_whitespace, "");
    let path = text.trim_matches(['[', ']']).split('(').next().unwrap_or_default();
    text == "[cfg(test)]"
        || text.starts_with("[cfg(all(test,")
        || matches!(path.rsplit("::").next(), Some("test" | "rstest" | "test_case"))
}
