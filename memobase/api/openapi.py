from drf_spectacular.openapi import AutoSchema


class RouteSchema(AutoSchema):
    def get_operation_id(self) -> str:
        """From the method and the whole path, so that a list and its items get different ids."""
        return "_".join([self.method.lower(), *(part.strip("{}") for part in self.path.split("/")[2:])])
