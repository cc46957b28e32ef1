//! Scenarios and drills. SEAM
