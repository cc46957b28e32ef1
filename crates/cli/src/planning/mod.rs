//! Drafts and ad hoc waves. SEAM
