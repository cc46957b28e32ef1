//! What `wave init --waves` writes.
