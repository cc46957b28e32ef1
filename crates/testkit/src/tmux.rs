//! A terminal. SEAM
