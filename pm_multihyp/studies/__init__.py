"""Work that uses fits, however they were made."""
