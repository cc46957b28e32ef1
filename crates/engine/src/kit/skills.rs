//! How skills are shown to an agent. They lie outside its workspace, so they are no part of its work.

use wavelock_core::kit::Skill;
use wavelock_core::plan::Plan;
use wavelock_formats::tools::without_front_matter;

pub(crate) const DIR: &str = "/run/wave/skills";

pub(crate) fn path(skill: &Skill, file: &str) -> String {
    format!("{DIR}/{}/{file}", skill.name)
}

fn adapter(runtime: &str) -> String {
    format!("adapters/{runtime}.md")
}

/// The files of a skill that an agent on this runtime is meant to read.
pub(crate) fn reading<'a>(skill: &'a Skill, runtime: &str) -> impl Iterator<Item = String> + use<'a> {
    let first =
        ["SKILL.md".into(), adapter(runtime)].into_iter().filter(|name| skill.files.contains_key(name));
    let references = skill.files.keys().filter(|name| name.starts_with("references/")).cloned();
    first.chain(references).map(|name| path(skill, &name))
}

/// Empty if there are no skills.
pub(crate) fn catalog(skills: &[&Skill], runtime: &str) -> String {
    let mut text = String::new();
    for skill in skills {
        text += &format!("\n- `{}`: {}\n", skill.name, skill.description);
        let mut note = |label: &str, what: &str| text += &format!("  - {label}: {what}\n");
        note("Files", &reading(skill, runtime).collect::<Vec<_>>().join(", "));
        if let Some(bundle) = &skill.bundle {
            bundle.when.iter().for_each(|when| note("When", when));
            bundle.until.iter().for_each(|until| note("Until", until));
            bundle
                .permissions
                .iter()
                .for_each(|(kind, list)| note(&format!("Expects ({kind})"), &list.join(", ")));
        }
    }
    if text.is_empty() {
        text
    } else {
        format!("# Skills\n\nWhen a skill bears on your task, read its files and follow them.\n{text}")
    }
}

/// Each skill's instructions, then those that it has for this runtime.
pub(crate) fn spelled_out(skills: &[&Skill], runtime: &str, plan: &Plan) -> String {
    let spell = |skill: &&Skill| {
        let files = ["SKILL.md", &adapter(runtime)].map(|name| skill.files.get(name)).into_iter().flatten();
        let texts = files.map(|file| {
            format!("{}\n\n", without_front_matter(&String::from_utf8_lossy(&file.content(plan))))
        });
        format!("# The skill `{}`\n\n{}", skill.name, texts.collect::<String>())
    };
    skills.iter().map(spell).collect()
}
