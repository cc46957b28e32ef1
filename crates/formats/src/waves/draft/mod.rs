//! Drafts. SEAM
