//! Chromium. SEAM
