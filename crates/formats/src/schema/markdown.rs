//! Reads a specification in Markdown as JSON.

use serde_json::{Map, Value, json};
use wavelock_core::Fence;

/// A section goes under the first key for which its heading has a word.
const SECTIONS: &[(&str, &[&str])] = &[
    ("user_stories", &["story", "stories", "scenario"]),
    ("edge_cases", &["edge"]),
    ("data_model", &["data", "entities"]),
    ("api_design", &["api", "endpoint"]),
    ("testing_strategy", &["test"]),
    ("file_changes", &["file"]),
    ("implementation_steps", &["implementation", "step"]),
    ("risk_assessment", &["risk"]),
];

/// Nothing unless it has a title and a section that is known.
pub fn specification(markdown: &str) -> Option<Value> {
    let (mut title, mut sections) = (None, Vec::<(&str, Vec<&str>)>::new());
    let (mut open, mut fence) = (None, None::<Fence>);
    for line in markdown.trim_start_matches('\u{feff}').lines() {
        fence = fence.map_or(Fence::of(line), |fence| (!fence.ends_at(line)).then_some(fence));
        let level = line.bytes().take_while(|byte| *byte == b'#').count();
        let heading = line[level..].strip_prefix(' ').filter(|_| level > 0 && fence.is_none());
        match heading.filter(|_| open.is_none_or(|open| level <= open)) {
            Some(heading) if level == 1 && title.is_none() => (title, open) = (Some(heading.trim()), None),
            Some(heading) => {
                let key = key_for(heading);
                open = key.map(|_| level);
                sections.extend(key.map(|key| (key, Vec::new())));
            }
            None if open.is_some() => sections.last_mut()?.1.push(line),
            None => {}
        }
    }
    let mut read = Map::from_iter([("title".into(), title?.into())]);
    for (key, _) in SECTIONS.iter().filter(|(key, _)| sections.iter().any(|(own, _)| own == key)) {
        let lines =
            sections.iter().filter(|(own, _)| own == key).flat_map(|(_, lines)| lines.iter().copied());
        let value = match *key {
            "user_stories" => stories(lines).into(),
            "edge_cases" | "file_changes" | "implementation_steps" => lines.filter_map(item).collect(),
            _ => lines.collect::<Vec<_>>().join("\n").trim().into(),
        };
        read.insert((*key).into(), value);
    }
    (read.len() > 1).then(|| read.into())
}

fn key_for(heading: &str) -> Option<&'static str> {
    let heading = heading.to_lowercase();
    let has =
        |start: &&str| heading.split(|c: char| !c.is_alphanumeric()).any(|word| word.starts_with(start));
    SECTIONS.iter().find(|(_, words)| words.iter().any(has)).map(|(key, _)| *key)
}

fn item(line: &str) -> Option<&str> {
    let (marker, text) = line.trim().split_once(' ')?;
    let is_number = marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok());
    (is_number || matches!(marker, "-" | "*" | "+")).then(|| text.trim_start_matches("[ ]").trim())
}

/// A story may take one line or three. The list items after it are its criteria.
fn stories<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Value> {
    let part = regex::Regex::new(r"(?i)(?:^(as an?)|\b(I want|so that))\b:?").expect("a valid expression");
    let mut stories: Vec<Value> = Vec::new();
    for line in lines {
        let plain = item(line).unwrap_or(line).replace("**", "");
        let plain = plain.trim_start_matches(['#', '>', ' ']);
        let starts: Vec<_> = part.find_iter(plain).collect();
        if starts.first().is_none_or(|first| first.start() > 0) {
            let criteria = stories.last_mut().and_then(|story| story["acceptance_criteria"].as_array_mut());
            criteria.into_iter().for_each(|criteria| criteria.extend(item(line).map(Value::from)));
            continue;
        }
        for (index, start) in starts.iter().enumerate() {
            let key = match start.as_str().as_bytes()[0].to_ascii_lowercase() {
                b'a' => "as_a",
                b'i' => "i_want",
                _ => "so_that",
            };
            if key == "as_a" {
                stories.push(json!({"acceptance_criteria": []}));
            }
            let end = starts.get(index + 1).map_or(plain.len(), regex::Match::start);
            if let Some(story) = stories.last_mut() {
                story[key] = plain[start.end()..end].trim_matches([' ', ',', '.']).into();
            }
        }
    }
    stories
}
