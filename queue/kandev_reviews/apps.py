from django.apps import AppConfig


class ReviewsConfig(AppConfig):
    name = "kandev_reviews"
