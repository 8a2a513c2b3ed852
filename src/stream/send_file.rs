//! Sending part of a file without copying it through the program.
