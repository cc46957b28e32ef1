/// A request that cannot be met as it stands. Nothing was changed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// What the user can do about it.
    pub hint: String,
    /// For programs.
    pub code: &'static str,
}

/// An error that carries a [`Refusal`].
pub fn refuse(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    refuse_as("refused", message, hint)
}

pub fn refuse_as(code: &'static str, message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Refusal { message: message.into(), hint: hint.into(), code }.into()
}
