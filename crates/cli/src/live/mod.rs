//! The live display. SEAM
