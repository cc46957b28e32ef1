//! The keys of `wave.config.json`.

use wavelock_core::{Destination, RelPath};

use crate::shape::Shape::{
    self, Any, Choice, Count, Flag, List, Map, OneOrList, Positive, PositiveCount, Text,
};
use crate::shape::{VARIABLE, keys};

pub const RUNTIMES: &[&str] = &["codex", "claude", "opencode", "local"];
const RUNTIME: Shape = Choice(RUNTIMES);
const OBJECT: Shape = Map(&Any);

const PATH: Shape = Shape::Valid("a path in the project", |text| {
    RelPath::new(&text.replace('\\', "/")).map(drop).map_err(|error| error.to_string())
});

/// Checked when it is split, since it may be one text with commas.
const RUNTIME_LIST: Shape = OneOrList(&Text);

const CLAUDE: Shape = keys! {
    Optional "command": Text, "the program, and any first arguments";
    Optional "model": Text, "the model, where the agent names none";
    Optional "outputFormat": Choice(&["text", "json", "stream-json"]), "the form of the log";
    Optional "agent": Text, "a sub-agent to run as";
    Optional "permissionMode": Text, "Claude Code's permission mode";
    Optional "permissionPromptTool": Text, "an MCP tool that answers permission prompts";
    Optional "effort": Choice(&["low", "medium", "high", "xhigh", "max"]), "how hard the model thinks";
    Optional "maxTurns": PositiveCount, "the most turns in an attempt";
    Optional "mcpConfig": OneOrList(&Text), "files or JSON that define MCP servers";
    Optional "strictMcpConfig": Flag, "always so: no other MCP server is used";
    Optional "settings": Text, "a settings file, or JSON";
    Optional "settingsJson": OBJECT, "laid over `settings`";
    Optional "hooksJson": OBJECT, "laid over the settings' `hooks`";
    Optional "allowedHttpHookUrls": OneOrList(&Text), "what HTTP hooks may call";
    Optional "allowedTools": OneOrList(&Text), "tools that need no permission";
    Optional "disallowedTools": OneOrList(&Text), "tools that are taken away";
    Optional "appendSystemPromptMode": Choice(&["append", "replace"]), "what becomes of Claude Code's own";
};

pub const SANDBOXES: &[&str] = &["read-only", "workspace-write", "danger-full-access"];

const CODEX: Shape = keys! {
    Optional "command": Text, "the program, and any first arguments";
    Optional "model": Text, "the model, where the agent names none";
    Optional "sandbox": Choice(SANDBOXES), "Codex's own sandbox, inside ours";
    Optional "profileName": Text, "a profile of Codex's";
    Optional "config": OneOrList(&Text), "`key=value` overrides";
    Optional "search": Flag, "let the model search the web";
    Optional "images": OneOrList(&PATH), "attached to the prompt";
    Optional "addDirs": OneOrList(&Text), "further directories for Codex";
    Optional "json": Flag, "log events, not text";
    Optional "ephemeral": Flag, "always so: no session is kept";
};

const OPENCODE: Shape = keys! {
    Optional "command": Text, "the program, and any first arguments";
    Optional "model": Text, "the model, where the agent names none";
    Optional "agent": Text, "the generated agent's name";
    Optional "format": Choice(&["default", "json"]), "the form of the log";
    Optional "attach": Text, "a file to attach, or a server's URL";
    Optional "files": OneOrList(&PATH), "attached to the prompt";
    Optional "steps": PositiveCount, "the most turns in an attempt";
    Optional "permission": OBJECT, "the generated agent's permissions";
    Optional "instructions": OneOrList(&Text), "files or prose for the model";
    Optional "configJson": OBJECT, "the base of the generated configuration";
};

/// An agent's `### Executor` block has these keys too, with dots and in snake case.
pub(super) const PROFILE: Shape = keys! {
    Optional "id": RUNTIME, "the executor";
    Optional "model": Text, "its model";
    Optional "fallbacks": RUNTIME_LIST, "the executors for later attempts";
    Optional "tags": OneOrList(&Text), "recorded in the manifest";
    Optional "budget": keys! {
        Optional "turns": PositiveCount, "for claude and opencode, where they have no limit of their own";
        Optional "minutes": Positive, "for each attempt";
    }, "limits";
    Optional "retryPolicy": Choice(&["sticky", "fallback-allowed"]), "whether a retry may fall back";
    Optional "allowFallbackOnRetry": Flag, "the same, as a flag";
    Optional "claude": CLAUDE, "settings for claude";
    Optional "codex": CODEX, "settings for codex";
    Optional "opencode": OPENCODE, "settings for opencode";
};

const EXECUTORS: Shape = keys! {
    Optional "default": RUNTIME, "the executor of last resort";
    Optional "profiles": Map(&PROFILE), "named sets of settings";
    Optional "claude": CLAUDE, "settings for claude";
    Optional "codex": CODEX, "settings for codex";
    Optional "opencode": OPENCODE, "settings for opencode";
};

const ROLES: Shape = keys! {
    Optional "rolePromptDir": PATH, "where role prompts are kept";
    Optional "contQaAgentId": Text, "the final reviewer";
    Optional "contEvalAgentId": Text, "the agent that runs benchmarks";
    Optional "integrationAgentId": Text, "the integration steward";
    Optional "documentationAgentId": Text, "the documentation steward";
    Optional "contQaRolePromptPath": PATH, "that role's prompt";
    Optional "contEvalRolePromptPath": PATH, "that role's prompt";
    Optional "integrationRolePromptPath": PATH, "that role's prompt";
    Optional "documentationRolePromptPath": PATH, "that role's prompt";
    Optional "securityRolePromptPath": PATH, "that role's prompt";
    Optional "designRolePromptPath": PATH, "that role's prompt";
    Ignored "evaluatorAgentId": Any, "an error: now `contQaAgentId`";
    Ignored "evaluatorRolePromptPath": Any, "an error: now `contQaRolePromptPath`";
};

const VALIDATION: Shape = keys! {
    Optional "requiredPromptReferences": List(&Text), "text that every prompt must hold";
    Optional "requireDocumentationStewardFromWave": Count, "the first wave that needs one; null for never";
    Optional "requireIntegrationStewardFromWave": Count, "the first wave that needs one; null for never";
    Optional "requireComponentPromotionsFromWave": Count, "the first wave that needs them; null for never";
    Optional "requireAgentComponentsFromWave": Count, "the first wave that needs them; null for never";
    Optional "requireContext7DeclarationsFromWave": Count, "the first wave that needs them; null for never";
    Optional "requireExitContractsFromWave": Count, "the first wave that needs them; null for never";
    Optional "testCommand": Text, "run by the engine on the merged work";
    Optional "testCommandTimeout": Count, "in seconds; 0 for the default";
    Ignored "autoClosure": Any, "every closure role runs";
    Ignored "gateModeThresholds": Any, "every gate binds";
    Ignored "closureModeThresholds": Any, "every gate binds";
    Ignored "bootstrapPassConditions": Any, "every gate binds";
};

const SKILLS: Shape = keys! {
    Optional "dir": PATH, "where bundles are kept";
    Optional "base": List(&Text), "for every agent";
    Optional "byRole": Map(&List(&Text)), "for each role";
    Optional "byRuntime": Map(&List(&Text)), "for each executor";
    Optional "byDeployKind": Map(&List(&Text)), "for the kind of the wave's default environment";
};

const HOST: Shape =
    Shape::Valid("a host", |text| Destination::new(text).map(drop).map_err(|why| why.to_string()));

const SANDBOX: Shape = keys! {
    Optional "allowedDomains": List(&HOST), "hosts that agents and tests may reach";
    Optional "envPassthrough": List(&VARIABLE), "variables of yours that they get";
    Optional "setupCommand": Text, "installs the project's dependencies, once for all steps";
};

/// A table of the keys for paths, and more.
macro_rules! with_paths {
    ($($more:tt)*) => { keys! {
        Optional "docsDir": PATH, "where plans are kept";
        Optional "stateRoot": PATH, "where prompts, logs and other state are written";
        Optional "context7BundleIndexPath": PATH, "the Context7 bundles";
        Optional "benchmarkCatalogPath": PATH, "the benchmark catalog";
        Optional "componentCutoverMatrixDocPath": PATH, "the component matrix, for people";
        Optional "componentCutoverMatrixJsonPath": PATH, "the component matrix";
        Ignored "orchestratorStateDir": PATH, "state shared by lanes";
        Ignored "terminalsPath": PATH, "no terminals are opened";
        $($more)*
    } };
}

/// The file, a project and a lane have one shape.
macro_rules! layer {
    ($($more:tt)*) => { with_paths! {
        Optional "paths": with_paths! {}, "where files are";
        Optional "sharedPlanDocs": List(&PATH), "what the documentation steward owns";
        Optional "roles": ROLES, "who closes a wave";
        Optional "validation": VALIDATION, "what a wave must declare, and how it is tested";
        Optional "executors": EXECUTORS, "what runs agents";
        Optional "skills": SKILLS, "which agent gets which skill";
        Optional "sandbox": SANDBOX, "what steps may reach";
        Optional "runtimePolicy": keys! {
            Optional "runtimeMixTargets": Map(&Count), "the most agents for each executor in a wave";
            Optional "defaultExecutorByRole": Map(&RUNTIME), "the executor for each role";
            Optional "fallbackExecutorOrder": RUNTIME_LIST, "for agents that name no fallbacks";
        }, "which executors are used";
        Optional "runtimeMixTargets": Map(&Count), "as under `runtimePolicy`";
        Optional "defaultExecutorByRole": Map(&RUNTIME), "as under `runtimePolicy`";
        Optional "fallbackExecutorOrder": RUNTIME_LIST, "as under `runtimePolicy`";
        Optional "externalProviders": OBJECT, "only `context7.apiKeyEnvVar` has an effect";
        Optional "capabilityRouting": keys! {
            Optional "preferredAgents": Map(&List(&Text)), "for each capability, the agents to ask first";
        }, "who takes a request for help";
        Optional "planner": keys! {
            Optional "agentic": keys! {
                Optional "executorProfile": Text, "the planner's profile; `planning-readonly` if that exists";
                Optional "defaultMaxWaves": PositiveCount, "the most waves that it proposes; 3 by default";
                Optional "maxReplanIterations": Count, "how often its errors go back to it; 1 by default";
                Optional "coreContextPaths": List(&Text), "what it reads first";
                Optional "lessonsPaths": List(&Text), "likewise";
                Optional "researchTopicPaths": List(&Text), "likewise";
                Ignored "context7Bundle": Any, "it gets no library documentation";
                Ignored "context7Query": Any, "likewise";
            }, "for `wave draft --agentic`";
        }, "settings for drafting waves";
        Ignored "waveControl": Any, "a vendor's telemetry";
        $($more)*
    } };
}

const LANE: Shape = layer! {
    Optional "plansDir": PATH, "where the lane's plans are";
    Optional "wavesDir": PATH, "where its waves are";
};

const PROJECT: Shape = layer! {
    Optional "projectName": Text, "for display";
    Optional "rootDir": PATH, "the project's directory";
    Optional "lanes": Map(&LANE), "settings for each lane";
};

pub(super) const CONFIG: Shape = layer! {
    Ignored "version": Any, "1";
    Optional "projectName": Text, "for display";
    Optional "repoMode": Choice(&["single-repo", "multi-lane"]), "whether the default lane has its own directory";
    Optional "defaultLane": Text, "`main` by default";
    Optional "defaultProject": Text, "`default` by default";
    Optional "lanes": Map(&LANE), "settings for each lane";
    Optional "projects": Map(&PROJECT), "settings for each project of a monorepo";
};
