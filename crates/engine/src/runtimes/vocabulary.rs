//! Puts every CLI's tools into the one vocabulary that rules are written in, which is Claude Code's.

use serde_json::Value;

/// Each tool, its other names, and the keys that may hold its argument.
const TOOLS: [(&str, &[&str], &[&str]); 11] = [
    (
        "Bash",
        &["bash", "run_shell_command", "exec_command", "shell", "Monitor", "PowerShell"],
        &["command", "cmd"],
    ),
    ("Read", &["read", "read_file", "read_many_files", "view_image"], PATH),
    ("Write", &["write", "write_file"], PATH),
    ("Edit", &["edit", "multiedit", "replace", "MultiEdit", "NotebookEdit"], PATH),
    ("Glob", &["glob", "list", "list_directory"], PATH),
    ("Grep", &["grep", "grep_search", "search_file_content"], PATH),
    ("WebFetch", &["webfetch", "web_fetch"], &["url", "prompt"]),
    ("WebSearch", &["websearch", "web_search", "google_web_search"], &["query"]),
    ("Task", &["task", "Agent", "spawn_agent", "invoke_agent"], &["description"]),
    ("TodoWrite", &["todowrite", "todoread", "write_todos", "update_plan", "update_topic"], &[]),
    ("Skill", &["skill", "activate_skill"], &["skill", "name"]),
];
const PATH: &[&str] = &["file_path", "filePath", "notebook_path", "path", "dir_path"];

const PATCH_HEADINGS: [(&str, &str); 4] = [
    ("*** Add File:", "Write"),
    ("*** Update File:", "Edit"),
    ("*** Delete File:", "Edit"),
    ("*** Move to:", "Write"),
];

pub(crate) struct ToolCall {
    pub(crate) tool: String,
    pub(crate) argument: String,
}

/// The name in rules of a tool of one of these servers, as any CLI spells it.
pub(crate) fn mcp_tool(name: &str, servers: &[String]) -> Option<String> {
    let is_built_in = name == "apply_patch" || TOOLS.iter().any(|(_, others, _)| others.contains(&name));
    let spelled = servers.iter().filter(|_| !is_built_in).filter_map(|server| {
        let plain = server.replace('-', "_");
        let starts = [
            format!("mcp__{server}__"),
            format!("mcp__{plain}__"),
            format!("mcp_{server}_"),
            format!("{server}_"),
        ];
        Some((server, starts.iter().find_map(|start| name.strip_prefix(start))?))
    });
    spelled.max_by_key(|(server, _)| server.len()).map(|(server, tool)| format!("mcp__{server}__{tool}"))
}

/// One call, or one for each file of a patch.
pub(crate) fn tool_calls(name: &str, input: &Value) -> Vec<ToolCall> {
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
    let call = |tool: &str, argument: &str| ToolCall { tool: tool.into(), argument: argument.into() };
    if matches!(name, "apply_patch" | "patch") {
        let file = |line: &str| {
            PATCH_HEADINGS
                .iter()
                .find_map(|(heading, tool)| Some(call(tool, line.trim().strip_prefix(heading)?.trim())))
        };
        return first_of(&["command", "patchText", "input"]).lines().filter_map(file).collect();
    }
    let known = TOOLS.iter().find(|(tool, others, _)| *tool == name || others.contains(&name));
    vec![known.map_or_else(|| call(name, ""), |(tool, _, keys)| call(tool, first_of(keys)))]
}
