"""From labelled photos to a head, prototypes and a threshold; and measuring how good they are."""
