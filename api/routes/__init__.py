"""The routes of the API. They only translate HTTP; `View` decides who may see what."""
