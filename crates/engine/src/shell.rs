//! A shell. SEAM
