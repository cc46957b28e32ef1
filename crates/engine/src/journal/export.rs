//! Raw events. SEAM
