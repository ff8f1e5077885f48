"""Builders, stand-ins and labs that the tests share."""
