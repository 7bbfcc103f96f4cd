"""64-bit Arm, with its procedure call standard. Encodings are from Arm's reference manual."""
