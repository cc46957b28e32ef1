//! Scenarios. SEAM
