//! Documentation of third-party libraries, which the engine fetches and the plan then freezes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Docs {
    pub bundle: String,
    pub query: String,
    pub libraries: Vec<Library>,
    /// The variable that holds the user's key.
    pub key_variable: String,
    /// What the prompt gets: the documentation, or a warning. Absent until it has been fetched.
    pub text: Option<String>,
}

/// It has an id or a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub id: Option<String>,
    pub name: Option<String>,
    pub hint: Option<String>,
}
