//! A package registry on loopback.
