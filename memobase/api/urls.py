from django.urls import URLPattern

v2: list[URLPattern] = []
