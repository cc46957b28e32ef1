//! Settings of the manifest that commands read.
