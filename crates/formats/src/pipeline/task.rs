//! The built-in pipeline of `wave do`.
