//! Bundles. SEAM
