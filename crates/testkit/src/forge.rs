//! A forge on loopback.
