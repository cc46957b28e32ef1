//! The project profile. SEAM
