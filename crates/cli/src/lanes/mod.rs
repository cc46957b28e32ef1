//! What the commands for Markdown waves share.
