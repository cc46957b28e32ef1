//! Tests. SEAM
