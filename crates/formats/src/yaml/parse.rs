//! Builds the tree from the parser's events, within limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::{ABSENT, Data, Node};
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::source::{Source, Span, pasted};

const MAX_DEPTH: usize = 64;
const MAX_TREE_MIB: usize = 128;

/// An invalid node if the file cannot be parsed.
pub(crate) fn parse(source: &Arc<Source>, errors: &mut Diagnostics) -> Node {
    let text = &source.text;
    let offsets = if text.is_ascii() { Vec::new() } else { text.char_indices().map(|(at, _)| at).collect() };
    let events = Parser::new_from_str(text);
    let tree = Builder { source, offsets, events, anchors: HashMap::new(), size: 0, errors }.document();
    errors.keep(tree).unwrap_or(Node::INVALID)
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    /// The parser counts characters, and this gives their bytes. Empty where the two agree.
    offsets: Vec<usize>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Arc<Node>>,
    /// Bytes that the tree takes so far, the copies made for aliases included.
    size: usize,
    errors: &'a mut Diagnostics,
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Fallible<Node> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => {
                    return Ok(root.unwrap_or(Node { span: self.source.whole(), data: Data::Null }));
                }
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, span) => match self.node(event, span, 0)? {
                    Node { data: Data::Null, .. } => {}
                    second if root.is_some() => {
                        let message = "the file holds a second YAML document";
                        self.errors.add(&second.span, message, "remove the `---` above, or split the file");
                    }
                    first => root = Some(first),
                },
            }
        }
    }

    fn next(&mut self) -> Fallible<(Event<'a>, Span)> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, self.span(span.start, span.end))),
            Some(Err(error)) => {
                let at = self.span(*error.marker(), *error.marker());
                let suggestion = likely_cure(self.source, &at);
                Err(Diagnostic::new(&at, format!("invalid YAML: {}", error.info()), suggestion))
            }
            None => Ok((Event::StreamEnd, Span::NOWHERE)),
        }
    }

    fn span(&self, start: Marker, end: Marker) -> Span {
        let offset = |marker: Marker| match self.offsets.get(marker.index()) {
            Some(offset) => *offset,
            None if self.offsets.is_empty() => marker.index(),
            None => self.source.text.len(),
        };
        self.source.span(offset(start)..offset(end))
    }

    fn node(&mut self, event: Event<'a>, mut span: Span, depth: usize) -> Fallible<Node> {
        self.charge(&ABSENT, &span, depth)?;
        let (data, anchor) = match event {
            Event::Alias(anchor) => {
                let Some(node) = self.anchors.get(&anchor).cloned() else {
                    return Err(Diagnostic::new(&span, "this alias is inside its own anchor", "remove it"));
                };
                self.charge(&node, &span, depth)?;
                return Ok(Node::clone(&node));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, None)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                (Data::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Data::Text(text.into()), anchor),
            Event::SequenceStart(anchor, _) => (Data::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, _) => {
                let children = self.children(depth)?;
                (Data::Map(self.pair_up(children)), anchor)
            }
            _ => (Data::Null, 0),
        };
        if matches!(data, Data::List(_) | Data::Map(_)) {
            // An empty span is shown as the rest of its line, which says more than a bracket.
            span.range.end = span.range.start;
        }
        let node = Node { span, data };
        if anchor != 0 {
            self.charge(&node, &node.span, depth)?;
            self.anchors.insert(anchor, Arc::new(node.clone()));
        }
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Fallible<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd, _) => return Ok(children),
                (event, span) => children.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    /// A map's own keys beat those merged in with `<<`, and earlier merges beat later ones.
    fn pair_up(&mut self, children: Vec<Node>) -> Vec<(Node, Node)> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            // To YAML such a space is part of the key, which then belongs to another map than it seems to.
            if key
                .verbatim()
                .is_some_and(|name| name.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()))
            {
                self.errors.add(&key.span, "this line is indented with special spaces", "use ordinary ones");
                continue;
            }
            match (key.text(), value) {
                (Some("<<"), Node { data: Data::List(maps), .. }) => merged.extend(maps),
                (Some("<<"), map) => merged.push(map),
                (Some(name), _) if !seen.insert(name.to_owned()) => {
                    self.errors.add(
                        &key.span,
                        format!("the key `{name}` is given twice"),
                        "keep one of them",
                    );
                }
                (_, value) => entries.push((key, value)),
            }
        }
        for map in merged {
            let Data::Map(inherited) = map.data else {
                self.errors.add(&map.span, "`<<` merges only maps", "write `<<: *anchor`, naming a map");
                continue;
            };
            let is_new = |(key, _): &(Node, Node)| seen.insert(key.text().unwrap_or_default().to_owned());
            entries.extend(inherited.into_iter().filter(is_new));
        }
        entries
    }

    /// Accounts for a copy of `node` before it is made.
    fn charge(&mut self, node: &Node, at: &Span, depth: usize) -> Fallible<()> {
        self.size += size_of::<Node>() + node.verbatim().map_or(0, str::len);
        if depth > MAX_DEPTH {
            let message = format!("the file is nested more than {MAX_DEPTH} levels deep");
            return Err(Diagnostic::new(at, message, "flatten it"));
        }
        if self.size > MAX_TREE_MIB << 20 {
            let message = format!("the file and its aliases expand to more than {MAX_TREE_MIB} MiB");
            return Err(Diagnostic::new(at, message, "use fewer aliases inside anchors, or split the file"));
        }
        let in_map = node.entries().iter().flat_map(|(key, value)| [key, value]);
        node.items().iter().chain(in_map).try_for_each(|child| self.charge(child, at, depth + 1))
    }
}

/// The parser often stops a line after the cause, which may be invisible.
fn likely_cure(source: &Source, at: &Span) -> String {
    let (number, line) = source.line_at(at.range.start);
    let nearby = &source.text[source.line_start(number - 1)..line.end];
    let cure = if source.text.trim_start().starts_with("```") {
        "remove the Markdown code fence around the file"
    } else if nearby.contains('\t') {
        "indent with spaces, not tabs"
    } else {
        "check the indentation and brackets up to here, and quote text with `: ` or a leading `{{` or `*`"
    };
    pasted::unseen(nearby).unwrap_or(cure.into())
}
