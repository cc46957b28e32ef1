//! Built in. SEAM
