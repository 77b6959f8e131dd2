"""What the routes share: the loaded model, its guard and its annotation queue."""

from fastapi import Request

from affineur.annotation.attendant import Attendant
from affineur.api.settings import Settings
from affineur.classifier import Classifier
from affineur.guard import Guard


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.classifier = Classifier(settings.bundle, settings.device, settings.threads, max_queue=settings.max_queue)
        self.guard = Guard(self.classifier, settings.guard_share)
        self.attendant = Attendant(settings.queue, self.classifier)

    def close(self) -> None:
        self.classifier.close()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
