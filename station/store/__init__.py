"""The station's database. All of its SQL is here."""
