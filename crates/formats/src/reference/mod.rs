//! JSON Schemas and reference pages, made from the tables of keys.
