//! Calls the user's command. SEAM
