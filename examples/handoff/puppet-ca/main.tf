# The host of the folder above, with a Puppet certificate that follows its life. This rebuilds both:
#
#   terraform apply -replace=module.host.proxmox_virtual_environment_vm.web
#
# PUPPETCA_* set up the provider. docs/guides/puppet-ca.md says what the template needs.

terraform {
  required_providers {
    puppetca = { source = "terraform.local/pve/puppetca" }
  }
}

module "host" {
  source = "../"

  node_name   = var.node_name
  template_id = var.template_id
  datastore   = var.datastore
  address     = var.address
  db_password = var.db_password
}

resource "puppetca_certificate" "web" {
  name   = "${module.host.name}.${var.domain}"
  usedby = module.host.smbios_uuid
  sign   = true

  expected_extensions = {
    pp_uuid = module.host.smbios_uuid
  }

  # The agent asks for its classes as soon as it has the certificate, so they must be in Consul.
  depends_on = [module.host]
}
