"""What users have (arrays, frames, files) as a Table: labeled rows that can be read again, block by block."""
